// A poll(2) driver for one connection.
#ifndef DRIVE_H
#define DRIVE_H

#include "stomp.h"

typedef struct {
    void (*on_event)(void *context, StompConnection *connection, const StompEvent *event);
    // Called on each turn in which there is room to send. May be NULL.
    void (*on_room)(void *context, StompConnection *connection);
    void *context;
} Handler;

// Dials, and runs one attempt to its CLOSED event. A failed dial ends in that event too, whose description says why.
// An event is lent for the call of on_event.
StompStatus drive(StompConnection *connection, const char *host, const char *port, Handler handler);

#endif
