"""The `bench` section: which samplers to compare."""

import re
from typing import Annotated, Any

from pydantic import Field, model_validator

from hou_jax.core.settings.base import Section

EXACT_VARIANTS = {
    f"{method}{suffix}": {"method": method, "states": states}
    for suffix, states in (("", "marginal"), ("-sampled", "sampled"))
    for method in ("gibbs", "nuts")
}


class Bench(Section):
    """Each variant's settings are laid over the config's `sampler` section."""

    section = "bench"

    variants: dict[str, dict[str, Any]] = Field(default=EXACT_VARIANTS, min_length=1)
    seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[1, 2, 3], min_length=1)
    reference: str | None = None  # a variant's name or a run folder; the first variant unless set

    @model_validator(mode="after")
    def _check_names(self) -> "Bench":
        for name, settings in self.variants.items():
            if not re.fullmatch(r"\w[\w.-]{0,60}", name):
                raise ValueError(f"the variant {name!r} names a folder, so use only letters, digits, '.', '-' and '_'.")
            if "seed" in settings:
                raise ValueError(f"the variant {name!r} sets a seed. List the seeds under `seeds`.")
        for setting, items in (("variants", [name.casefold() for name in self.variants]), ("seeds", self.seeds)):
            if len(set(items)) < len(items):
                raise ValueError(f"{setting} lists one twice. Remove it.")
        return self
