"""`copt-train` as a module, for `torchrun -m copt_uda.train`."""

from .commands.train import main

if __name__ == "__main__":
    main()
