"""What can be asked of the miner. Importing this loads no numba, so flags and config may use it."""

from typing import Literal

Kind = Literal["maximal", "closed", "frequent", "longest"]
Algorithm = Literal["fpgrowth", "apriori"]
