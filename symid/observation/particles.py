from dataclasses import dataclass
@dataclass(frozen=True)
class Particles:
    diffusivities: tuple
