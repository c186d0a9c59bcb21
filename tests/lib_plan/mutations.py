"""Random damage to a plan's text, of kinds that often leave it nearly valid."""

import random
import re

EDGES = [0, 1, -1, 2, 8, 13, 48, 49, 2**16, 2**24, 2**24 + 1, 2**29, 2**30, 2**31 - 1, -(2**31)]
ODDITIES = ["", "nan", "1e39", "é", "x" * 255, "x" * 256, "9" * 20, "0x10", "2147483648"]


def mutants(plan, count, seed):
    generator = random.Random(seed)
    original = re.findall(r"\S+", plan)
    names = [word for word in original if not word[-1].isdigit()]
    for _ in range(count):
        words = list(original)
        for _ in range(generator.choice([1, 1, 1, 2, 3])):
            _mutate(words, names, generator)
        yield " ".join(words)


def _mutate(words, names, generator):
    at = generator.randrange(len(words))
    word, roll = words[at], generator.random()
    if roll < 0.03:
        words[at] = generator.choice(ODDITIES)
    elif roll < 0.06:
        words[at : at + generator.randrange(1, 9)] = [word] * generator.randrange(1, 3)
    elif not re.fullmatch(r"-?\d+", word):
        words[at] = generator.choice(names)
    elif roll < 0.25:
        words[at] = str(generator.choice(EDGES))
    else:
        number = int(word)
        other = str(generator.choice([number + 1, number - 1, number * 2, number // 2, -number]))
        # A length that changes everywhere may still fit.
        places = [i for i, same in enumerate(words) if same == word] if roll < 0.45 else [at]
        for place in places:
            words[place] = other
