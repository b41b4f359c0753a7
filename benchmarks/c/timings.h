/* What the timings of csrc/core share. */
#include <stdbool.h>

/* Ends the program unless the condition holds. */
void require(bool condition, const char *what);
double seconds_now(void);
void time_table(void);
