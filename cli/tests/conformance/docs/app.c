/* Stands for the reader's program in the manual's examples. With --wait it first waits for input. */
#include <string.h>
#include <unistd.h>

enum { REQUESTS = 20, SLOW = 13 };

#define FUNCTION __attribute__((noinline))

static volatile unsigned state;
static volatile unsigned *volatile reply = &state;

FUNCTION void poll_events(void) { state++; }
FUNCTION unsigned read_request(void) { return state; }
FUNCTION void send_reply(void) { *reply = state; }

FUNCTION void parse(unsigned request)
{
	for (volatile unsigned round = 0; round < (request == SLOW ? 500 : 3); round++) {
	}
}

FUNCTION void handle(void)
{
	parse(read_request());
	send_reply();
}

int main(int count, char **arguments)
{
	char byte;

	if (count > 1 && !strcmp(arguments[1], "--wait") && read(0, &byte, 1) < 0)
		return 1;
	for (unsigned request = 0; request < REQUESTS; request++) {
		poll_events();
		handle();
	}
#ifdef CRASHES
	reply = NULL;
	handle();
#endif
	return 0;
}
