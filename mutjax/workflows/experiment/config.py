"""Every setting of an experiment, with its default."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, StringConstraints, model_validator

from mutjax.defaults import DEFAULT_MODEL
from mutjax.training.config_files import Section, Several
from mutjax.training.job_config import Folder, MeshConfig

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w-]*$")]  # names a folder
TemplateValue = Annotated[bool | str, Field(union_mode="left_to_right")]
RunSettings = dict[str, Any]  # as for `mutjax train`, without model, output and seed


class TaskConfig(Section):
    limit: PositiveInt | None = None
    skip: NonNegativeInt = 0
    shots: NonNegativeInt | None = None
    max_new_tokens: PositiveInt | None = None
    part_size: PositiveInt | None = None  # so many of the `limit` problems finish as a cell of their own

    @model_validator(mode="after")
    def _parts_have_an_end(self) -> Self:
        if self.part_size and not self.limit:
            raise ValueError("part_size divides a task's limit: set that too")
        return self

    @property
    def parts(self) -> list[dict[str, Any]]:
        """The settings of each one's evaluation."""
        whole = self.model_dump(exclude_defaults=True, exclude={"part_size"})
        if not (self.part_size and self.limit):
            return [whole]
        size, starts = self.part_size, range(0, self.limit, self.part_size)
        return [whole | {"skip": self.skip + at, "limit": min(size, self.limit - at)} for at in starts]


class Arm(Section):
    # "control" is LoRA with at least the calculator's number of weights, on the calculator's generated steps.
    training: Literal["none", "shared", "control"] = "none"
    settings: RunSettings = Field(default_factory=dict)  # changes to the shared training, such as a mutation
    twin: Name | None = None  # an earlier arm to compare with; a calculator is fitted on its weights
    calculator: Literal["none", "mutation", "text"] = "none"
    rival: Name | None = None  # a further arm to compare with
    tasks: Several[Name] = ()  # by default, all


class ExperimentConfig(Section):
    title: str = "Experiment"
    model: str = DEFAULT_MODEL
    output: Folder
    finished: Folder | None = None  # the summaries.json of another sitting, whose cells are taken over
    data_dir: Folder | None = None
    dtype: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    batch_size: PositiveInt = 32
    template_options: dict[str, TemplateValue] = Field(default_factory=dict)  # for evaluating
    mesh: MeshConfig = MeshConfig()  # for evaluating, fitting and, unless it has its own, training
    seeds: Annotated[Several[NonNegativeInt], Field(min_length=1)] = (0,)
    training: RunSettings = Field(default_factory=dict)  # shared, so that arms get the same data and steps
    fit: RunSettings = Field(default_factory=dict)
    tasks: dict[Name, TaskConfig] = Field(default_factory=dict)  # without any, arms are only trained
    arms: Annotated[dict[Name, Arm], Field(min_length=1)]

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        for index, (name, arm) in enumerate(self.arms.items()):
            if unknown := {arm.twin, arm.rival} - {None, *list(self.arms)[:index]}:
                raise ValueError(f"arms.{name} refers to {unknown.pop()}, which isn't an earlier arm")
            if missing := set(arm.tasks) - self.tasks.keys():
                raise ValueError(f"arms.{name} has the task {missing.pop()}, which isn't under tasks")
            if arm.calculator != "none" and arm.training != "none":
                raise ValueError(
                    f"arms.{name} has a calculator, so it takes its weights from a twin: drop its training"
                )
        if not self.tasks and all(arm.training == "none" for arm in self.arms.values()):
            raise ValueError("there is nothing to run: add tasks, or an arm that trains")
        return self

    def trained_arm(self, name: str) -> str | None:
        """The arm whose training gives this one its weights."""
        arm = self.arms[name]
        if arm.training != "none":
            return name
        return self.trained_arm(arm.twin) if arm.twin and arm.calculator != "none" else None
