"""The flags that every compiler for Android uses."""

from __future__ import annotations

from ck_platform import Target

PAGE_BYTES = 16384
"""Code aligned for smaller pages does not load on devices that have these."""

PAGE_FLAG = f"-Wl,-z,max-page-size={PAGE_BYTES}"
# A loader before API 23 reads only the older of the two hash tables.
LINK_FLAGS = (PAGE_FLAG, "-Wl,--hash-style=both", "-Wl,-z,defs")


def clang_flags(target: Target, api: int) -> list[str]:
    """Flags for both compiling and linking, since build systems know only one ``$CC``."""
    is_arm = target.architecture == "armv7a"
    return [
        f"--target={target.architecture}-linux-android{'eabi' if is_arm else ''}{api}",
        *(["-mfpu=neon", "-mfloat-abi=softfp"] if is_arm else []),
        "-Qunused-arguments",
        *LINK_FLAGS,
    ]
