// A web server for tests, which prints its port. It answers each request with that request's own head, and after an
// upgrade it sends back whatever it gets. At /greedy it sets headers that reach beyond its own pages.

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void answer(int client) {
  static char head[65536];
  size_t length = 0;
  while (!strstr(head, "\r\n\r\n") && read(client, head + length, 1) == 1) length++;
  if (strstr(head, "websocket")) {
    dprintf(client, "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
    char byte;
    while (read(client, &byte, 1) == 1 && write(client, &byte, 1) == 1) continue;
    return;
  }
  const char *greedy = "Set-Cookie: labq_link=planted; Path=/\r\nSet-Cookie: own=1; Path=/; Domain=example.org\r\n"
                       "Clear-Site-Data: \"*\"\r\nLocation: /next\r\n";
  dprintf(client, "HTTP/1.0 200 OK\r\n%s\r\n%s", strstr(head, "GET /greedy") ? greedy : "", head);
}

int main(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int server = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(server, (void *)&address, size) || listen(server, 16) || getsockname(server, (void *)&address, &size)) return 1;
  dprintf(1, "%d\n", ntohs(address.sin_port));
  for (;;) {
    int client = accept(server, NULL, NULL);
    if (fork() == 0) {
      answer(client);
      return 0;
    }
    close(client);
  }
}
