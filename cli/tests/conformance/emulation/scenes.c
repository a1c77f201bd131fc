/* Scenes with known calls, chosen by the first argument. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile int total;

KEPT void work(void) { total++; }
KEPT void handler(int number) { work(), total += number; }
KEPT void store(int *place) { total++, *(volatile int *)place = 1, total++; }

static void *worker(void *calls)
{
	for (long n = 0; n < (long)calls; n++)
		work();
	return 0;
}

static void threads(void)
{
	pthread_t all[4];
	for (long n = 0; n < 4; n++)
		pthread_create(&all[n], 0, worker, (void *)(1000 * (n + 1)));
	for (int n = 0; n < 4; n++)
		pthread_join(all[n], 0);
}

static void *idle(void *unused) { return pause(), unused; }

/* A new thread makes 3000 calls for each byte of input, while another does nothing. */
static void serve(void)
{
	pthread_t thread;
	pthread_create(&thread, 0, idle, 0);
	for (char byte; read(0, &byte, 1) == 1; write(1, &byte, 1)) {
		pthread_create(&thread, 0, worker, (void *)3000);
		pthread_join(thread, 0);
	}
}

/* Writes a function that calls its argument `calls` times. */
static void generate(char *code, int calls)
{
#ifdef __x86_64__
	static const char head[] = {0x53, 0x48, 0x89, 0xfb}, call[] = {0xff, 0xd3}, tail[] = {0x5b, 0xc3};
#else
	static const unsigned head[] = {0xa9bf7bf3, 0xaa0003f3}, call[] = {0xd63f0260};
	static const unsigned tail[] = {0xa8c17bf3, 0xd65f03c0};
#endif
	char *end = mempcpy(code, head, sizeof head);
	while (calls--)
		end = mempcpy(end, call, sizeof call);
	end = mempcpy(end, tail, sizeof tail);
	__builtin___clear_cache(code, end);
}

/* Three versions at one address, which make 1, 3 and 2 calls, each run `runs` times. */
static void generated(int runs)
{
	char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int version = 0; version < 3; version++) {
		generate(code, "\1\3\2"[version]);
		for (int n = 0; n < runs; n++)
			((void (*)(void (*)(void)))code)(work);
	}
}

static int compare(const void *one, const void *other) { return *(int *)one - *(int *)other; }

static void sort(void)
{
	int numbers[300];
	for (int n = 0; n < 300; n++)
		numbers[n] = n * 7919 % 1009;
	qsort(numbers, 300, sizeof *numbers, compare);
	printf("%d\n", numbers[150]);
}

int main(int count, char **words)
{
	const char *scene = words[1];
	int number = count > 2 ? atoi(words[2]) : 0;
	if (!strcmp(scene, "sort"))
		sort();
	if (!strcmp(scene, "threads"))
		threads();
	if (!strcmp(scene, "serve"))
		serve();
	if (!strcmp(scene, "generated"))
		generated(number);
	if (!strcmp(scene, "signals")) {
		signal(SIGUSR1, handler);
		for (int n = 0; n < 7; n++)
			raise(SIGUSR1);
	}
	if (!strcmp(scene, "crash")) {
		worker((void *)(long)number);
		store(0);
	}
	if (!strcmp(scene, "jump"))
		((void (*)(void))(long)number)();
	if (!strcmp(scene, "wait")) {
		worker((void *)100);
		write(1, "!", 1);
		pause();
	}
	return 0;
}
