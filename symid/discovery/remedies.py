"""What is tried once a law is known to leave something over."""

from symid.discovery.response import with_response_tried
from symid.evidence.problem import Problem
from symid.model.model import Model

# Each gives a better model, or the one that it was given.
REMEDIES = (with_response_tried,)


def with_remedies_tried(model: Model, problem: Problem) -> Model:
    for remedy in REMEDIES:
        model = remedy(model, problem)
    return model
