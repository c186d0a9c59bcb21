# The rest of what `ck show machine` tells, where it is readable. It changes nothing.
show() { [ -r "$2" ] && echo "$1=$(cat "$2" 2>/dev/null)"; }

[ -r /etc/os-release ] && (. /etc/os-release && echo "os=$PRETTY_NAME")
show model /sys/devices/virtual/dmi/id/product_name
for file in /proc/cpuinfo /proc/meminfo; do
    [ -r $file ] && while IFS=: read -r key value; do
        case $key in
            processor*) echo "core=$value" ;;
            "model name"*) echo "cpu=$value" ;;
            Hardware*) echo "chip=$value" ;;
            "cpu MHz"*) echo "clock_mhz=$value" ;;
            MemTotal) echo "memory_kb=${value%kB}" ;;
        esac
    done <$file
done
for cpu in /sys/devices/system/cpu/cpu[0-9]*/cpufreq; do
    show clock_khz "$cpu/scaling_cur_freq"
    show max_clock_khz "$cpu/cpuinfo_max_freq"
    show "speed_khz.${cpu#*/cpu/cpu}" "$cpu/cpuinfo_max_freq"
    show governor "$cpu/scaling_governor"
done
for zone in /sys/class/thermal/thermal_zone*; do
    [ -r "$zone/temp" ] && echo "temperature=$(cat "$zone/temp" 2>/dev/null) $(cat "$zone/type")"
done
show gpu /sys/class/kgsl/kgsl-3d0/gpu_model
show gpu /sys/class/misc/mali0/device/gpuinfo
for file in /proc/driver/nvidia/gpus/*/information; do
    [ -r "$file" ] && while IFS=: read -r key value; do
        [ "$key" = Model ] && echo "gpu=$value"
    done <"$file"
done
true
