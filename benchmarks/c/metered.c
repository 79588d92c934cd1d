/* Runs a command, and writes its seconds, CPU seconds, peak KiB and exit status to a file.
 * Linux counts the parent's memory at the fork in a child's peak, so the parent must be small.
 * Usage: metered FILE MAX_SECONDS COMMAND... */
#include "bare.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void wake(int number) { (void)number; }

static double seconds_in(struct timeval time) { return (double)time.tv_sec + (double)time.tv_usec / 1e6; }

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = wake}, NULL);
    alarm((unsigned)atoi(argv[2]));

    double began = seconds();
    pid_t child = checked(fork(), "fork");
    if (child == 0) checked(execvp(argv[3], argv + 3), argv[3]);
    int status;
    struct rusage usage;
    while (wait4(child, &status, 0, &usage) < 0) kill(child, SIGKILL);
    double took = seconds() - began;

    FILE *file = fopen(argv[1], "w");
    if (!file) checked(-1, argv[1]);
    fprintf(file, "%.6f %.6f %ld %d\n", took, seconds_in(usage.ru_utime) + seconds_in(usage.ru_stime),
            usage.ru_maxrss, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
    return fclose(file) != 0;
}
