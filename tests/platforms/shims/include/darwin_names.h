/* Socket options that Linux lacks, under numbers that it does not use. */
#define IP_BOUND_IF 1025
#define IP_DONTFRAG 1028
#define IPV6_BOUND_IF 1125

/* Older C libraries lack it. */
#define arc4random shim_random
unsigned shim_random(void);
