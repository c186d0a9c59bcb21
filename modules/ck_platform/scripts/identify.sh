# What a run must know of a machine, as key=value lines.
# These scripts also run on Android 4.4, which lacks uname, sed, head, printf and much else.
if command -v getprop >/dev/null 2>&1; then
    for name in ro.build.version.sdk ro.build.version.release ro.product.cpu.abilist \
        ro.product.cpu.abi ro.product.cpu.abi2 ro.product.manufacturer ro.product.model \
        ro.soc.model ro.board.platform ro.hardware.egl; do
        echo "$name=$(getprop $name)"
    done
fi
echo "kernel=$(uname -s 2>/dev/null)"
echo "machine=$(uname -m 2>/dev/null)"
echo "boot=$(cat /proc/sys/kernel/random/boot_id 2>/dev/null)"
echo "start_folder=$PWD"
if [ -n "$(sh -c ': | :; echo $PIPESTATUS')" ]; then
    echo "pipeline_shell=sh"
elif command -v bash >/dev/null 2>&1; then
    echo "pipeline_shell=bash"
fi
# Old adb joins the two streams, and then this arrives among the rest.
echo "merged_streams=yes" >&2
