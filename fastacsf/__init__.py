from .acsf.descriptor import ACSF
from .acsf.terms import *
from .features import Features
from .structures import Structures
from .errors import *
