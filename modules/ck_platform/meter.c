/* Starts a program, and reports what it and its children used as one line of JSON.
 *
 * ck cannot do that itself, since a child inherits the peak memory of the process that forks it.
 *
 *   meter REPORT CPUS COUNTERS COMMAND...   runs once, and writes the report to a file.
 *   meter - CLEANUP...                      runs each request on standard input, and answers on
 *                                           standard output. If ck dies, it ends the run and
 *                                           becomes CLEANUP.
 *
 * A request is its length in four bytes, then words that each end in a zero byte: the folder, the
 * files for the two streams, CPUS, COUNTERS, the variables, an empty word, and the command.
 * CPUS is a list of numbers, and COUNTERS one of perf's types and events in turn.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

enum { MOST_COUNTERS = 16, MOST_PACKAGES = 8, PIPE_BYTES = 1 << 20 };

extern char **environ;
static FILE *report;
static int wake[2];
static volatile double signalled_at;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int failed(const char *what, int error) {
    fprintf(report, "{\"failed\":\"%s\",\"errno\":%d}\n", what, error);
    return 127;
}

/* The next number of a list, or -1 at its end. */
static long next_number(char **list) { return **list ? strtol(*list, list, 10) : -1; }

/* Energy. A sensor that cannot be read gives an empty text, and so zero. */

static const char *sensor(const char *folder, const char *name) {
    static char text[64];
    char path[4096];
    const char *root = getenv("CK_SYSFS");
    snprintf(path, sizeof path, "%s/class/%s/%s", root ? root : "/sys", folder, name);
    int file = open(path, O_RDONLY);
    ssize_t size = file < 0 ? 0 : read(file, text, sizeof text - 1);
    text[size > 0 ? size : 0] = 0;
    if (file >= 0)
        close(file);
    return text;
}

static char packages[MOST_PACKAGES][32];
static int package_count;
static const char *battery;

static void find_energy_sensors(void) {
    static const char *names[] = {"power_supply/battery", "power_supply/BAT0", "power_supply/BAT1"};
    for (int i = 0; i < MOST_PACKAGES; i++) {
        char *folder = packages[package_count];
        snprintf(folder, sizeof *packages, "powercap/intel-rapl:%d", i);
        package_count +=
            !strncmp(sensor(folder, "name"), "package", 7) && *sensor(folder, "energy_uj");
    }
    for (int i = 0; i < 3 && !package_count && !battery; i++)
        if (*sensor(names[i], "status"))
            battery = names[i];
}

typedef struct {
    double used_uj[MOST_PACKAGES], left_uwh, left_uah, volts;
} Energy;

static Energy read_energy(void) {
    Energy energy = {0};
    for (int i = 0; i < package_count; i++)
        energy.used_uj[i] = atof(sensor(packages[i], "energy_uj"));
    if (battery && !strncmp(sensor(battery, "status"), "Discharging", 11)) {
        energy.left_uwh = atof(sensor(battery, "energy_now"));
        energy.left_uah = atof(sensor(battery, "charge_counter"));
        if (!energy.left_uah)
            energy.left_uah = atof(sensor(battery, "charge_now"));
        energy.volts = atof(sensor(battery, "voltage_now")) / 1e6;
    }
    return energy;
}

/* Zero if the run was too short for the sensor: RAPL ticks every millisecond, a battery in seconds.
 */
static double joules(Energy before, Energy after, double seconds) {
    double sum = 0;
    for (int i = 0; i < package_count && seconds >= 0.02; i++) {
        double used = after.used_uj[i] - before.used_uj[i];
        sum += (used < 0 ? used + atof(sensor(packages[i], "max_energy_range_uj")) : used) / 1e6;
    }
    if (!before.volts || !after.volts || seconds < 5)
        return sum;
    if (before.left_uwh)
        return (before.left_uwh - after.left_uwh) * 3.6e-3;
    return (before.left_uah - after.left_uah) * (before.volts + after.volts) / 2 * 3.6e-3;
}

/* Counters and pinning. Each returns -1 and sets errno if it fails. */

#ifdef __linux__
static int open_counter(long type, long event) {
    /* The first version of perf_event_attr, since few sysroots have the kernel's headers. */
    enum { DISABLED = 1, INHERIT = 2, NO_KERNEL = 32, NO_HYPERVISOR = 64, ENABLE_ON_EXEC = 4096 };
    struct {
        uint32_t type, size;
        uint64_t event, period, samples, format, flags, rest[2];
    } wanted = {.type = type,
                .size = 64,
                .event = event,
                .format = 3 /* the time enabled and running */,
                .flags = DISABLED | INHERIT | NO_KERNEL | NO_HYPERVISOR | ENABLE_ON_EXEC};
    return syscall(SYS_perf_event_open, &wanted, 0, -1, -1, 8 /* close on exec */);
}

static int pin(char *cpus) {
    cpu_set_t wanted, granted;
    CPU_ZERO(&wanted);
    for (long cpu; (cpu = next_number(&cpus)) >= 0;)
        CPU_SET(cpu, &wanted);
    if (sched_setaffinity(0, sizeof wanted, &wanted) ||
        sched_getaffinity(0, sizeof granted, &granted))
        return -1;
    errno = EINVAL;
    return CPU_EQUAL(&wanted, &granted) ? 0 : -1;
}
#else
static int open_counter(long type, long event) { return errno = ENOSYS, -1; }
static int pin(char *cpus) { return errno = ENOSYS, -1; }
#endif

/* Output, which only a served run has: it goes through pipes to files. */

typedef struct {
    int pipe[2], file;
} Stream;

static void open_pipe(int ends[2]) {
    if (pipe(ends))
        exit(failed("start", errno));
    for (int i = 0; i < 2; i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
}

/* Saves what a pipe holds. Returns how much that was, or -1 if the file cannot take it. */
static ssize_t save(Stream *stream) {
    static char buffer[PIPE_BYTES];
    ssize_t size = stream->pipe[0] < 0 ? -1 : read(stream->pipe[0], buffer, sizeof buffer);
    if (size == 0)
        close(stream->pipe[0]), stream->pipe[0] = -1;
    for (ssize_t done = 0, written; done < size; done += written)
        if ((written = write(stream->file, buffer + done, size - done)) < 0)
            return -1;
    return size > 0 ? size : 0;
}

static void note_signal(int number) {
    int error = errno;
    signalled_at = now();
    if (write(wake[1], "", 1) < 0) { /* a full pipe wakes its reader as well */
    }
    errno = error;
}

/* Waits for the child while saving its output. Returns an errno if that could not be saved. */
static int watch(pid_t child, Stream *streams, char **cleanup, int *status, struct rusage *usage) {
    int error = 0;
    for (int pauses = 0;;) {
        struct pollfd events[] = {{wake[0], POLLIN, 0},
                                  {cleanup ? 0 : -1, POLLIN, 0},
                                  {streams[0].pipe[0], POLLIN, 0},
                                  {streams[1].pipe[0], POLLIN, 0}};
        /* A reader that waits on a pipe is woken by every write, at the writer's expense. */
        poll(events, pauses ? 2 : 4, pauses ? 1 : -1);
        if (events[1].revents)
            kill(-child, SIGKILL), execv(*cleanup, cleanup), _exit(1);
        char bytes[64];
        int has_ended =
            read(wake[0], bytes, sizeof bytes) > 0 && wait4(child, status, WNOHANG, usage) > 0;
        ssize_t total = 0;
        for (int i = 0; i < 2; i++) {
            ssize_t size = save(&streams[i]);
            if (size < 0)
                error = errno, kill(-child, SIGKILL);
            total += size;
        }
        if (has_ended)
            return error;
        pauses = total > 0 && total < PIPE_BYTES / 32;
    }
}

static double cpu_seconds(struct rusage *usage) {
    return usage->ru_utime.tv_sec + usage->ru_stime.tv_sec +
           (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1e6;
}

/* Runs a command and writes its report. Returns its status as a shell gives it. */
static int run(char *cpus, char *events, char **command, Stream *streams, char **cleanup) {
    static const char *volatile failure; /* set by the child, which shares this memory */
    static volatile int error;
    int counters[MOST_COUNTERS], count = 0, status = 0;
    failure = NULL;
    for (long type; !failure && count < MOST_COUNTERS && (type = next_number(&events)) >= 0;
         count++)
        if ((counters[count] = open_counter(type, next_number(&events))) < 0)
            failure = "counters", error = errno;
    Energy before = read_energy();
    double started = now();
    pid_t child = failure ? -1 : vfork();
    if (child == 0) {
        if (cleanup) {
            setsid();
            dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
            dup2(streams[0].pipe[1], 1), dup2(streams[streams[1].file >= 0].pipe[1], 2);
        }
        if (*cpus && pin(cpus))
            failure = "cpus";
        else
            execvp(*command, command), failure = "start";
        error = errno;
        _exit(127);
    }
    if (child < 0 && !failure)
        failure = "start", error = errno;
    for (int i = 0; i < 2; i++)
        close(streams[i].pipe[1]);
    struct rusage usage = {0}, stray;
    int unsaved = child > 0 ? watch(child, streams, cleanup, &status, &usage) : 0;
    double seconds = signalled_at - started, cpu_time = cpu_seconds(&usage);
    double energy = joules(before, read_energy(), seconds);
    if (unsaved)
        failure = "output", error = unsaved;
    if (child > 0 && cleanup)
        kill(-child, SIGKILL);
    while (child > 0 && cleanup && wait4(-child, NULL, 0, &stray) > 0) {
        cpu_time += cpu_seconds(&stray);
        if (stray.ru_maxrss > usage.ru_maxrss)
            usage.ru_maxrss = stray.ru_maxrss;
    }
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
    uint64_t counts[MOST_COUNTERS][3] = {{0}};
    for (int i = 0; i < count; i++) {
        int is_whole =
            read(counters[i], counts[i], sizeof *counts) > 0 && counts[i][1] == counts[i][2];
        if (!is_whole && !failure)
            failure = "sharing", error = EBUSY;
        close(counters[i]);
    }
    if (failure)
        return failed(failure, error);
#ifdef __APPLE__
    usage.ru_maxrss /= 1024;
#endif
    status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    fprintf(report, "{\"status\":%d,\"seconds\":%.9f,\"cpu_time\":%.6f,\"peak_memory_mb\":%.3f,",
            status, seconds, cpu_time, usage.ru_maxrss / 1024.0);
    if (energy > 0)
        fprintf(report, "\"energy_j\":%.6f,", energy);
    fputs("\"counts\":[", report);
    for (int i = 0; i < count; i++)
        fprintf(report, "%s%llu", i ? "," : "", (unsigned long long)counts[i][0]);
    fputs("]}\n", report);
    return status;
}

static void answer(char **words, char **cleanup) {
    Stream streams[2] = {{{-1, -1}, -1}, {{-1, -1}, -1}};
    char **own = environ, **command = environ = words + 5;
    while (**command)
        command++;
    *command++ = NULL;
    const char *failure = chdir(words[0]) ? "start" : NULL;
    for (int i = 0; !failure && i < (strcmp(words[1], words[2]) ? 2 : 1); i++) {
        open_pipe(streams[i].pipe);
#ifdef F_SETPIPE_SZ
        fcntl(streams[i].pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
#endif
        streams[i].file = open(words[1 + i], O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        if (streams[i].file < 0)
            failure = "output";
    }
    if (failure)
        exit(failed(failure, errno));
    run(words[3], words[4], command, streams, cleanup);
    for (int i = 0; i < 2; i++)
        close(streams[i].pipe[0]), close(streams[i].file);
    environ = own;
}

static int serve(char **cleanup) {
#ifdef __linux__
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* so that what orphans used is counted too */
#endif
    for (uint32_t size; fread(&size, sizeof size, 1, stdin) == 1; fflush(report)) {
        char *text = malloc(size), **words = calloc(size + 1, sizeof *words), **word = words;
        if (!text || !words || fread(text, size, 1, stdin) != 1)
            return 1;
        for (char *next = text; next < text + size; next += strlen(next) + 1)
            *word++ = next;
        answer(words, cleanup);
        free(text), free(words);
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 0; /* ck only asks whether it can run here */
    int serves = !strcmp(argv[1], "-");
    if (!(report = serves ? stdout : fopen(argv[1], "we")))
        return 127;
    open_pipe(wake);
    fcntl(wake[1], F_SETFL, O_NONBLOCK);
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_NOCLDSTOP};
    sigaction(SIGCHLD, &action, NULL);
    find_energy_sensors();
    sigaction(SIGXFSZ, &action, NULL); /* so that the write fails instead */
    if (serves)
        return serve(argv + 2);
    sigaction(SIGINT, &action, NULL),
        sigaction(SIGTERM, &action, NULL); /* a program may signal its group */
    Stream none[2] = {{{-1, -1}, -1}, {{-1, -1}, -1}};
    return argc < 5 ? 127 : run(argv[2], argv[3], argv + 4, none, NULL);
}
