/* Preloaded, this moves a program's wall clock by SKEW seconds.
   libfaketime cannot: it allocates as it starts, and MongoDB 8's allocator reads the clock, so the two deadlock. */
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && clock == CLOCK_REALTIME) now->tv_sec += SKEW;
    return result;
}

int gettimeofday(struct timeval *now, void *zone) {
    int result = syscall(SYS_gettimeofday, now, zone);
    now->tv_sec += SKEW;
    return result;
}
