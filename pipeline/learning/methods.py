"""The parts that each method is made of."""

from dataclasses import replace

from pipeline.learning.auto.context import CONTEXT_COLUMNS
from pipeline.learning.auto.experts import Experts
from pipeline.learning.auto.mixer import AutoMixer
from pipeline.learning.layout import Layout, Names
from pipeline.learning.melanie.pool import Pool
from pipeline.learning.melanie.weights import Weights
from pipeline.learning.mixing import Mixer
from pipeline.learning.models.drift import Detector
from pipeline.learning.trainer import Committee
from pipeline.messages.state import State
from pipeline.settings.learner import Learner
from pipeline.settings.schema import Schema


def context_columns(settings: Learner) -> Names:
    return CONTEXT_COLUMNS if settings.method == "auto" else ()


def step_columns(schema: Schema, settings: Learner) -> Names:
    return tuple(schema.columns()) + context_columns(settings)


def first_layout(schema: Schema, settings: Learner, classes: Names) -> Layout:
    layout = Layout.of(schema, classes)
    return replace(layout, categorical=layout.categorical + context_columns(settings))


def new_committee(
    layout: Layout, settings: Learner, domain: str, state: State | None, detector: Detector | None
) -> Committee:
    if settings.method == "auto":
        return Experts(layout, settings.seed, domain, state, detector)
    return Pool(layout, settings, domain, state, detector)


def new_mixer(target: str, settings: Learner, schema: Schema, state: State | None) -> Mixer:
    columns = step_columns(schema, settings)
    if settings.method == "auto":
        return AutoMixer(target, settings.seed, columns, state)
    return Weights(target, settings, columns, state)
