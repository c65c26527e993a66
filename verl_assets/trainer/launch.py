"""From exports, a model and a machine to the command that trains on them."""

import math
import os
import re
import socket
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from verl_assets.compare.chat_template import ChatTemplate
from verl_assets.digests import digest
from verl_assets.errors import RecipeError, nearest
from verl_assets.manifest import keys
from verl_assets.manifest.model import Manifest
from verl_assets.manifest.paths import require_usable
from verl_assets.schema.types import MEDIA_TAGS
from verl_assets.settings import Settings, absolute
from verl_assets.trainer import releases, rl_plan, sft_plan
from verl_assets.trainer.command import Command
from verl_assets.trainer.interpreter import TRL_CURE, TRL_EFFECT, TRL_FAULT, Interpreter
from verl_assets.trainer.joint import joint_settings, loaded_rows, reasons_for_mix
from verl_assets.trainer.local_export import LocalExport
from verl_assets.trainer.overrides import Override
from verl_assets.trainer.plan import LaunchPlan
from verl_assets.trainer.policy import Policy, UnreachableModelError, model_location

_PROJECT = "verl-assets"
_TEMPLATE_VARIABLE = "data.apply_chat_template_kwargs."
_RL_STEPS, _MOST_RL_EPOCHS, _SFT_EPOCHS = 100, 15, 2
_SAVES, _MOST_STEPS_UNSAVED = 5, {"rl": 50, "sft": 1000}


@dataclass(frozen=True)
class LaunchRequest:
    """The user's choices, as `verl-assets launch` takes them."""

    model: str
    overrides: Sequence[str] = ()
    """Further settings, as Hydra takes them."""
    gpus: int = 8
    """On each node."""
    nodes: int = 1
    algorithm: str = "grpo"
    rollout: str = "vllm"
    verl: str | None = None
    """By default the trainer's installed release, or else the newest that is known."""

    def __post_init__(self) -> None:
        if not self.model:
            raise RecipeError("Name the model to train with --model, or set VERL_ASSETS_MODEL.")
        for name, count in (("gpus", self.gpus), ("nodes", self.nodes)):
            if type(count) is not int or count < 1:
                raise RecipeError(f"`{name}` must be a whole number from 1, not {count!r}.")
        for word, known in ((self.algorithm, rl_plan.ESTIMATORS), (self.rollout, rl_plan.ENGINES)):
            if word not in known:
                raise RecipeError(f"`launch` does not know '{word}'. {nearest(word, known)}")


@dataclass(frozen=True)
class Launch:
    """A job as `launch` would start it. `rehearse` tries it even where it has obstacles."""

    exports: Sequence[LocalExport]
    plan: LaunchPlan
    policy: Policy
    interpreter: Interpreter

    @property
    def kind(self) -> str:
        return self.exports[0].manifest.kind

    def command(self, reported: Container[str] = ()) -> Command:
        """Raise RecipeError, with every reason, if the job is known to fail.

        `reported` has the codes of a rehearsal's findings, which the warnings do not repeat.
        """
        plan, spelled = self.plan, self.plan.release.spelled
        if self.kind == "preference":
            raise RecipeError("verl has no trainer for preference pairs. TRL's DPOTrainer has.")
        reasons = [obstacle.message for obstacle in plan.obstacles]
        if plan.unmet:
            asked = [f"  {spelled(key)}=...\n    {why}" for key, why in plan.unmet.items()]
            reasons += ["Only you can give these. Add them to the end of this command:", *asked]
        if reasons:
            raise RecipeError("\n".join(reasons))
        coded = dict(plan.warnings)
        for key, instead in plan.ignored.items():
            warning = f"verl {plan.release.version} accepts {key} and ignores it. {instead}"
            coded[warning] = "ignored_setting"
        # These are cured in the trainer's environment, and the command stays as it is.
        if self.interpreter.has_unusable_trl:
            coded[f"Before you train: {TRL_FAULT}. {TRL_EFFECT} {TRL_CURE}"] = "unusable_trl"
        warnings = [warning for warning, code in coded.items() if code not in reported]
        notes = list(plan.notes)
        required = sorted({name for export in self.exports for name in export.manifest.requires})
        if required and not self.interpreter.verl_version:
            notes.append(f"The trainer's environment needs {', '.join(required)}.")
        elif required and (missing := self.interpreter.missing(required)):
            warnings.append(f"Before you train, install {', '.join(missing)} beside verl.")
        return Command(self._program(), plan.arguments(), plan.release.env, notes, warnings)

    def _program(self) -> list[str]:
        if self.kind == "rl":
            return [*self.interpreter.python, "-m", "verl.trainer.main_ppo"]
        gpus, nodes = self.plan.count(keys.GPUS), self.plan.count(keys.NODES)
        meeting = ["--standalone"]
        if nodes > 1:
            meeting = ["--rdzv_backend=c10d", f"--rdzv_endpoint={socket.gethostname()}:29400"]
        shape = [f"--nnodes={nodes}", f"--nproc_per_node={gpus}"]
        return [*self.interpreter.torchrun, *meeting, *shape, "-m", "verl.trainer.sft_trainer"]


def launch_command(
    manifests: Sequence[Manifest], request: LaunchRequest, settings: Settings
) -> Command:
    """Return the command for one job over these versions. Raises UserError."""
    interpreter = Interpreter.inspect(settings.trainer_python)
    return prepare(manifests, request, settings, interpreter).command()


def prepare(
    manifests: Sequence[Manifest],
    request: LaunchRequest,
    settings: Settings,
    interpreter: Interpreter,
) -> Launch:
    version = request.verl or interpreter.verl_version or releases.NEWEST.version
    plan = LaunchPlan(releases.release_of(version), list(map(Override.parse, request.overrides)))
    if plan.release.number > releases.NEWEST.number:
        plan.warn(
            f"verl {version} is newer than any that `launch` knows, so the command has the keys "
            f"of {releases.NEWEST.version}."
        )
    distinct = {manifest.version: manifest for manifest in manifests}
    exports = [LocalExport.of(manifest, settings) for manifest in distinct.values()]
    plan.notes += [
        f"{manifest.name} is a trial, with only the rows that --limit kept."
        for manifest in distinct.values()
        if manifest.trial
    ]
    for code, reason in reasons_for_mix(exports):
        plan.refuse(code, f"{reason}. Combine them with a `mix:` recipe.")
    if plan.obstacles:
        return Launch(exports, plan, Policy(), interpreter)
    kind = exports[0].manifest.kind
    if kind != "rl":  # the table's remarks on keys are about the RL trainer
        plan.release = replace(plan.release, unread={}, env={})
        plan.unwritten = plan.release.sft_lacks
    plan.settings = joint_settings(exports, settings)
    plan.needs = {key: why for export in exports for key, why in export.needs.items()}
    policy = _add_model(plan, keys.MODEL if kind == "rl" else keys.SFT_MODEL, request.model)
    launch = Launch(exports, plan, policy, interpreter)
    if kind == "preference":
        return launch
    plan.settings |= {keys.GPUS: request.gpus, keys.NODES: request.nodes}
    _add_media(launch)
    rows = loaded_rows(plan, exports, keys.TRAIN_FILES, "data.train_max_samples")
    if kind == "rl":
        rl_plan.add_algorithm(plan, request.algorithm, request.rollout, policy)
        rl_plan.add_rl(plan, exports, policy, rows)
    else:
        sft_plan.add_sft(plan, exports, rows)
    _add_schedule(launch, rows)
    _add_names(launch)
    return launch


def _add_model(plan: LaunchPlan, key: str, name: str) -> Policy:
    """Read the model as the job will have it, after the user's changes to its template."""
    plan.settings[key] = model_location(name)
    section = key.removesuffix("path")
    try:
        policy = Policy.read(str(plan.value(key)))
        if tokenizer := plan.value(f"{section}tokenizer_path"):
            policy = replace(policy, template=Policy.read(str(tokenizer)).template)
    except UnreachableModelError as error:
        plan.warn(
            f"{error} So its chat template was not checked, and the command suits a model that "
            "does not think."
        )
        return Policy()
    variables = {
        key.removeprefix(_TEMPLATE_VARIABLE): override.value
        for key, override in plan.given.items()
        if key.startswith(_TEMPLATE_VARIABLE)
    }
    if isinstance(together := plan.value(_TEMPLATE_VARIABLE.rstrip(".")), dict):
        variables |= together
    own = plan.value(f"{section}custom_chat_template")
    if text := own or (policy.template and policy.template.text):
        return replace(policy, template=ChatTemplate(str(text), variables))
    plan.refuse(
        "chat_template_error",
        f"The model {name} has no chat template. Use its instruction-tuned version, or give one "
        f"with {section}custom_chat_template.",
    )
    return policy


def _add_media(launch: Launch) -> None:
    plan, policy = launch.plan, launch.policy
    columns = {name for export in launch.exports for name in export.schema.names}
    media = sorted(columns & MEDIA_TAGS.keys())
    if media and policy.is_text_only:
        lack = f"The rows have {' and '.join(media)}, and this model takes only text."
        plan.refuse("needs_processor", f"{lack} Give --model one that takes them.")
    if media and launch.kind == "sft":
        plan.require(releases.SFT_MEDIA)
    elif media and policy.patch_size:
        plan.settings[keys.PATCH_SIZE] = policy.patch_size
    if plan.settings.get(keys.DATASET_CLASS) and keys.DATASET_CLASS not in plan.given:
        plan.require(releases.RL_DATASET if launch.kind == "rl" else releases.SFT_DATASET)


def _add_schedule(launch: Launch, rows: int) -> None:
    plan, kind = launch.plan, launch.kind
    in_epoch = max(rows // plan.count(keys.BATCH, 1), 1)
    wanted = plan.given_count("trainer.total_training_steps")
    usual = min(math.ceil(_RL_STEPS / in_epoch), _MOST_RL_EPOCHS) if kind == "rl" else _SFT_EPOCHS
    # verl stops after its last epoch, even short of the steps that were asked for.
    plan.settings["trainer.total_epochs"] = math.ceil(wanted / in_epoch) or usual
    steps = wanted or plan.count("trainer.total_epochs") * in_epoch
    every = min(math.ceil(steps / _SAVES), _MOST_STEPS_UNSAVED[kind])
    plan.settings |= {
        "trainer.save_freq": every,
        "trainer.test_freq": every if plan.value(keys.VAL_FILES) else -1,
        "trainer.logger": ["console"],
    }


def _add_names(launch: Launch) -> None:
    """verl resumes what it finds in its folder. So each different job gets another folder."""
    plan, manifests = launch.plan, [export.manifest for export in launch.exports]
    model = str(plan.value(keys.MODEL if launch.kind == "rl" else keys.SFT_MODEL))
    algorithm = plan.value(rl_plan.ESTIMATOR, "sft")
    # Paths are left out, so that a job resumes after its export has moved.
    identity = digest(
        [manifest.version for manifest in manifests],
        [model, algorithm, plan.count(keys.GPUS), plan.count(keys.NODES), plan.release.version],
        sorted(map(str, plan.given.values())),
    )
    words = [*(m.name for m in manifests[:3]), os.path.basename(model), str(algorithm)]
    name = re.sub(r"[^\w.]+", "-", "-".join(words), flags=re.ASCII)[:120] + f"-{identity[:8]}"
    require_usable(folder := absolute(f"checkpoints/{name}"))
    plan.settings |= {
        "trainer.project_name": _PROJECT,
        "trainer.experiment_name": name,
        "trainer.default_local_dir": folder,
    }
