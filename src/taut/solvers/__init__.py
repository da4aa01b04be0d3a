"""The methods, one to a file. `choose.solve` picks among them, and one certificate judges them all."""
