"""Plots. Each takes ``ax=``, draws on a new figure without it, and returns the axes."""

from jgw.plot.filters import *  # noqa: F403
from jgw.plot.multiscale import *  # noqa: F403
from jgw.plot.patterns import *  # noqa: F403
from jgw.plot.signals import *  # noqa: F403
