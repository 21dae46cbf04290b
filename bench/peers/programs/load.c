// Sends HTTP/1.1 requests to a port on loopback, over connections that each carry one at a time.
//
//   load PORT CONNECTIONS RATE SECONDS REQUESTS LATENCIES
//
// REQUESTS holds whole requests, each ended by a zero byte, which are sent in turn and round again. At a RATE above zero
// the Nth is due at N / RATE seconds, and its latency counts from then, however long it waited for a connection. Those
// that are still unsent at twice SECONDS count with their wait so far. At zero, each connection sends as soon as it can.
//
// It writes each latency to LATENCIES, in seconds as a native double, and prints the answers and the seconds that they
// took. Any status but 200 is a failure.

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 1024, LONGEST_ANSWER = 16384, PATIENCE_MILLISECONDS = 120000 };

struct connection {
  int socket;
  double due;
  size_t filled;
  char answer[LONGEST_ANSWER];
};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void ring_at(int timer, double when) {
  struct itimerspec setting = {.it_value = {(time_t)when, (long)((when - (time_t)when) * 1e9)}};
  if (timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, NULL)) err(1, "setting the timer");
}

static void watch(int events, int descriptor, struct connection *connection) {
  struct epoll_event event = {.events = EPOLLIN | (connection ? 0 : EPOLLET), .data.ptr = connection};
  if (epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &event)) err(1, "epoll_ctl");
}

static struct connection *connect_to(int port) {
  struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  struct connection *connection = calloc(1, sizeof *connection);
  if (!connection) err(1, "calloc");
  connection->socket = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(connection->socket, (struct sockaddr *)&address, sizeof address)) err(1, "connecting");
  setsockopt(connection->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  return connection;
}

// Whether the whole answer is there now.
static bool receive(struct connection *connection) {
  char *answer = connection->answer;
  ssize_t got = read(connection->socket, answer + connection->filled, LONGEST_ANSWER - 1 - connection->filled);
  if (got <= 0) errx(1, "the server closed a connection, or an answer is over %d bytes", LONGEST_ANSWER);
  answer[connection->filled += got] = 0;
  char *blank = strstr(answer, "\r\n\r\n");
  if (!blank) return false;
  char *length = strcasestr(answer, "\ncontent-length:");
  if (!length) errx(1, "an answer has no Content-Length:\n%s", answer);
  if (connection->filled < (size_t)(blank + 4 - answer) + atol(strchr(length, ':') + 1)) return false;
  if (strncmp(answer, "HTTP/1.1 200", 12)) errx(1, "a request failed:\n%s", answer);
  connection->filled = 0;
  return true;
}

static char *read_all(const char *path, char **end) {
  FILE *file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END)) err(1, "%s", path);
  size_t size = ftell(file);
  char *bytes = malloc(size);
  rewind(file);
  if (!bytes || fread(bytes, size, 1, file) != 1 || bytes[size - 1]) errx(1, "%s holds no requests", path);
  fclose(file);
  *end = bytes + size;
  return bytes;
}

int main(int count, char **arguments) {
  if (count != 7) errx(2, "usage: load PORT CONNECTIONS RATE SECONDS REQUESTS LATENCIES");
  const int connections = atoi(arguments[2]);
  const double rate = atof(arguments[3]), seconds = atof(arguments[4]);
  if (connections < 1 || connections > MOST_CONNECTIONS) errx(2, "give 1 to %d connections", MOST_CONNECTIONS);
  char *end, *requests = read_all(arguments[5], &end), *request = requests;
  FILE *latencies = fopen(arguments[6], "wb");
  if (!latencies) err(1, "%s", arguments[6]);
  // So that no write to the disk delays a request.
  enum { BUFFER = 64 << 20 };
  setvbuf(latencies, malloc(BUFFER), _IOFBF, BUFFER);
  prctl(PR_SET_TIMERSLACK, 1);

  const int events = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
  watch(events, timer, NULL);
  // A queue, so that no connection is idle for long enough to be closed.
  struct connection *idle[MOST_CONNECTIONS];
  for (int at = 0; at < connections; at++) {
    idle[at] = connect_to(atoi(arguments[1]));
    watch(events, idle[at]->socket, idle[at]);
  }

  const double start = now(), deadline = start + (rate ? 2 : 1) * seconds;
  const long planned = rate * seconds;
  long sent = 0, answered = 0;
  for (;;) {
    const bool has_more = now() < deadline && (!rate || sent < planned);
    if (has_more && sent - answered < connections) {
      const double due = rate ? start + sent / rate : now();
      if (due <= now()) {
        struct connection *connection = idle[sent++ % connections];
        const ssize_t size = strlen(request);
        connection->due = due;
        if (send(connection->socket, request, size, MSG_NOSIGNAL) != size) err(1, "sending");
        request = request + size + 1 < end ? request + size + 1 : requests;
        continue;
      }
      ring_at(timer, due);
    } else if (sent == answered) {
      break;
    }
    struct epoll_event ready[64];
    const int found = epoll_wait(events, ready, 64, PATIENCE_MILLISECONDS);
    if (found == 0) errx(1, "no answer came for %d s", PATIENCE_MILLISECONDS / 1000);
    for (int at = 0; at < found; at++) {
      struct connection *connection = ready[at].data.ptr;
      if (connection && receive(connection)) {
        fwrite(&(double){now() - connection->due}, sizeof(double), 1, latencies);
        idle[answered++ % connections] = connection;
      }
    }
  }
  const double finish = now();
  for (; sent < planned; sent++) fwrite(&(double){finish - start - sent / rate}, sizeof(double), 1, latencies);
  if (fclose(latencies)) err(1, "%s", arguments[6]);
  printf("%ld %f\n", answered, finish - start);
}
