/* Serves as many requests as its argument says, each with one call of `handle` and a system call. */
#include <stdlib.h>
#include <unistd.h>

#define STAGE(name, step)                                         \
	__attribute__((noipa)) static unsigned name(unsigned x)   \
	{                                                         \
		for (unsigned n = x >> 29; n; n--)                \
			x = step;                                 \
		return x * 1664525 + 1013904223;                  \
	}

STAGE(parse, x ^ x >> 7)
STAGE(look_up, x * 31 + n)
STAGE(update, x + (x << 5))
STAGE(reply, x ^ x << 9)

static unsigned (*const stages[])(unsigned) = { parse, look_up, update, reply };

__attribute__((noipa)) static unsigned handle(unsigned request)
{
	for (int n = 0; n < 48; n++)
		request = stages[request >> 16 & 3](request);
	return request;
}

int main(int argc, char **argv)
{
	unsigned state = argc;
	for (int left = atoi(argv[1]); left; left--) {
		state = handle(state + left);
		getppid();
	}
	return 0;
}
