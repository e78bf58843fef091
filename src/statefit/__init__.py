"""Learn a linear dynamical system from a recorded trajectory.

Start with `fit`. Names load on first use, so that importing the package and starting the command are quick. They are
listed once, in `__init__.pyi`, where type checkers read them too.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
