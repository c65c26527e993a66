"""With this folder on PYTHONPATH, the trainer's environment is as if trl were uninstalled.

That is the cure which `rehearse` names. The tests have one environment for both verl and TRL.
"""

import sys

sys.modules["trl"] = None
