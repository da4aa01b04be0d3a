"""The objective: losses, the penalty, and the certificate that judges every solver."""
