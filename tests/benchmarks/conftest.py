import sys

from project.pages import ROOT

sys.path.insert(0, str(ROOT))
