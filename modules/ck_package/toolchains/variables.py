"""The ``CK_*`` variables of a compiler, which let a script build without knowing which it is."""

from __future__ import annotations

from collections.abc import Mapping

from ck_platform import Target

_FLAGS = {
    "FLAGS_OUTPUT": "-o ",
    "FLAGS_CREATE_OBJ": "-c",
    "FLAGS_CREATE_ASM": "-S",
    "FLAG_PREFIX_INCLUDE": "-I",
    "FLAG_PREFIX_LIB_DIR": "-L",
    "FLAG_PREFIX_VAR": "-D",
    "OPT_SPEED": "-O3",
    "OPT_SPEED_SAFE": "-O2",
    "OPT_ALL_WARNINGS": "-Wall",
    "OPT_SIZE": "-Os",
    "FLAGS_DLL": "-shared -fPIC",
    "FLAGS_STATIC_LIB": "-fPIC",
    "FLAGS_STATIC_BIN": "-static -fPIC",
    "OBJ_EXT": ".o",
    "LIB_EXT": ".a",
    "DLL_EXT": ".so",
    "EXE_EXT": ".out",
    "ASM_EXT": ".s",
    "EXTRA_LIB_M": "-lm",
    "EXTRA_LIB_DL": "-ldl",
    "EXTRA_LIB_RT": "-lrt",
    "EXTRA_LIB_Z": "-lz",
    "MAKE": "make",
    "OBJDUMP": "objdump -d",
    "COMPILER_FLAG_CPP0X": "-std=c++0x",
    "COMPILER_FLAG_CPP11": "-std=c++11",
    "COMPILER_FLAG_CPP14": "-std=c++14",
    "COMPILER_FLAG_CPP17": "-std=c++17",
    "COMPILER_FLAG_CPP1Z": "-std=c++1z",
    "COMPILER_FLAG_GPROF": "-pg",
    "COMPILER_FLAG_STD90": "-std=c90",
    "COMPILER_FLAG_STD99": "-std=c99",
    "COMPILER_FLAG_STD_GNU89": "-std=gnu89",
    "COMPILER_FLAG_OPENMP": "-fopenmp",
    "COMPILER_FLAG_PTHREAD_LIB": "-lpthread",
    "COMPILER_ENABLE_EXCEPTIONS": "-fexceptions",
    "COMPILER_FLAGS_OBLIGATORY": "",
}


def flag_variables(toolchain: str, target: Target) -> dict[str, str]:
    flags = _FLAGS | {
        "COMPILER_TOOLCHAIN_NAME": "gcc" if toolchain == "gcc" else "clang",
        "LB_OUTPUT": "-o " if toolchain == "gcc" else "",  # only GNU ar takes it
        "EXTRA_LIB_ATOMIC": "" if toolchain == "zig" else "-latomic",
        "LINKER_FLAG_OPENMP": "-lgomp -lrt" if toolchain == "gcc" else "-fopenmp",
    }
    if target.system == "android":
        flags |= {
            # Bionic has these in libc, and no libraries of their names.
            "EXTRA_LIB_RT": "",
            "COMPILER_FLAG_PTHREAD_LIB": "",
            "ANDROID_ABI": target.abi,
            "ANDROID_API_LEVEL": str(target.api),
            "ANDROID_NDK_PLATFORM": f"android-{target.api}",
        }
    return {f"CK_{name}": value for name, value in flags.items()}


def tool_variables(commands: Mapping[str, str]) -> dict[str, str]:
    """``commands`` holds shell text for each of ``CC``, ``CXX``, ``AR`` and ``RANLIB``."""
    named = {f"CK_{name}": command for name, command in commands.items()}
    return named | {"CK_LB": f"{commands['AR']} rcs"}
