# The arguments are the whole build command. The first is the Python to build for, if one was given.
[ "$1" != build/build.py ] || set -- "$JAX_DEFAULT_PYTHON" "$@"
cd jax
"$@"
python=$1
# The old build.py makes only jaxlib's wheel, and leaves jax itself to pip.
set -- dist/*.whl
ls dist/jax-*.whl >/dev/null 2>&1 || set -- "$@" .
"$python" -m pip install --target "$INSTALL_DIR/python" "$@"
