"""The Dirac-3 device of QCi as a solver, and its local emulator."""
