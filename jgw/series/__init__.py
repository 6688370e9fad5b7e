from jgw.series.filling import fill, forecast, interval, sample
from jgw.series.learning.fitting import fit
from jgw.series.learning.problem import Problem, prepare
from jgw.series.learning.training import train
