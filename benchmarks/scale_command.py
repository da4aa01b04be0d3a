"""The command `taut`, which then prints how many passes its longest fit and the whole job took."""

from unittest import mock

from taut.cli import main
from taut.partitions import Local
from taut.training import Trained

if __name__ == "__main__":
    fits, visits = [0], []
    make, stream = Trained.__init__, Local._stream

    def made(trained: Trained, *arguments: object, **options: object) -> None:
        make(trained, *arguments, **options)
        fits.append(trained.passes)

    def streamed(partitions: Local, job: object) -> object:
        visits.append(None)
        return stream(partitions, job)

    with mock.patch.object(Trained, "__init__", made), mock.patch.object(Local, "_stream", streamed):
        try:
            main()
        finally:
            print(max(fits), len(visits))
