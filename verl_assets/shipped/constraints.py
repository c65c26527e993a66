"""Every constraint by its id. Each is a function of a reply and of the row's arguments for it."""

from verl_assets.shipped.instructions.ifbench import IFBENCH
from verl_assets.shipped.instructions.ifbench_tasks import IFBENCH_TASKS
from verl_assets.shipped.instructions.ifeval import IFEVAL
from verl_assets.shipped.instructions.iftrain import IFTRAIN

CONSTRAINTS = {**IFEVAL, **IFTRAIN, **IFBENCH, **IFBENCH_TASKS}
