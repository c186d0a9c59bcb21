"""How an image becomes a model's input. docs/image-classify.md describes the file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from ck import CkError
from ck_model.data.columns import format_shape

FORMAT_VERSION = 1
MAX_SIDE = 4096
DEFAULT_SIDE = 224
CHANNEL_COUNTS = (1, 3)
SCALING_KEY = "ck.input_scaling"
"""In the metadata of an ONNX file to which train-bench added its scaling."""


@dataclass(frozen=True)
class ImageInput:
    shape: tuple[int, ...]
    """Of one sample, as the model has it."""
    channels: int
    height: int
    width: int
    channels_last: bool = False
    scales_itself: bool = False
    """Whether the graph is known to take pixels from 0 to 1."""


@dataclass(frozen=True)
class Recipe:
    """An input is `(pixel / 255 - mean) / std`, over the central `crop` of the image's sides."""

    mean: Sequence[float]
    std: Sequence[float]
    crop: float = 1.0

    @classmethod
    def of_pixels(cls, scale: float, shift: float) -> "Recipe":
        """The one that gives `pixel * scale + shift`."""
        return cls([-shift / scale / 255], [1 / scale / 255])

    def overridden(self, mean: str, std: str, crop: float | None) -> "Recipe":
        recipe = Recipe(
            _numbers("mean", mean) or self.mean,
            _numbers("std", std) or self.std,
            self.crop if crop is None else crop,
        )
        if min(recipe.std) <= 0:
            raise CkError(f"--std must be above 0, got {std}")
        if not 0 < recipe.crop <= 1:
            raise CkError(f"--crop must be above 0 and at most 1, got {crop:g}")
        return recipe


IMAGENET = Recipe((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 0.875)


def usual_recipe(image: ImageInput) -> Recipe:
    return IMAGENET if image.channels == 3 and not image.scales_itself else Recipe([0], [1])


def image_input(sample: Sequence[int], size: int | None) -> ImageInput:
    """`sample` has 0 for an open axis. A flat input is taken for a square grey image."""
    shape = tuple(length or size or DEFAULT_SIDE for length in sample)
    if len(shape) == 1 and math.isqrt(shape[0]) ** 2 == sample[0]:
        image = ImageInput(shape, 1, math.isqrt(shape[0]), math.isqrt(shape[0]))
    elif len(shape) == 2:
        image = ImageInput(shape, 1, shape[0], shape[1])
    elif len(shape) == 3 and sample[0] in CHANNEL_COUNTS:
        image = ImageInput(shape, shape[0], shape[1], shape[2])
    elif len(shape) == 3 and sample[2] in CHANNEL_COUNTS:
        image = ImageInput(shape, shape[2], shape[0], shape[1], channels_last=True)
    else:
        found = format_shape([length or "?" for length in sample])
        raise CkError(f"its input, [{found}] a sample, is not an image of 1 or 3 channels")
    sides = f"{image.height}x{image.width}"
    if size is not None and all(sample) and (image.height, image.width) != (size, size):
        raise CkError(f"its input is fixed at {sides}, so it cannot take --size={size}")
    if size == 0 or not all(1 <= side <= MAX_SIDE for side in (image.height, image.width)):
        raise CkError(f"the sides of its input must be from 1 to {MAX_SIDE}")
    return image


def preprocessing_bytes(image: ImageInput, recipe: Recipe) -> bytes:
    if image.scales_itself and (set(recipe.mean), set(recipe.std)) != ({0}, {1}):
        problem = "the graph scales its input itself, so --mean and --std would scale it twice"
        raise CkError(problem, hint="leave them out")

    def each_channel(name: str, values: Sequence[float]) -> str:
        if len(values) not in (1, image.channels):
            problem = f"--{name} has {len(values)} numbers for {image.channels} channel(s)"
            raise CkError(problem, hint="give one number, or one for each channel")
        return " ".join(f"{values[index % len(values)]:.9g}" for index in range(image.channels))

    return (
        f"ck-preprocessing {FORMAT_VERSION}\n"
        f"size {image.channels} {image.height} {image.width}\n"
        f"channels_last {int(image.channels_last)}\n"
        f"crop {recipe.crop:.9g}\n"
        f"mean {each_channel('mean', recipe.mean)}\n"
        f"std {each_channel('std', recipe.std)}\n"
    ).encode()


def _numbers(option: str, text: str) -> list[float]:
    try:
        parts = text.split(",") if text else []
        numbers = [float(Fraction(part) if "/" in part else part) for part in parts]
        if all(map(math.isfinite, numbers)):
            return numbers
    except (ValueError, ArithmeticError):
        pass
    raise CkError(f"--{option} must be numbers such as 0.5,0.4,1/255, got '{text}'")
