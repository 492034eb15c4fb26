package peer;

import io.vertx.core.Vertx;
import io.vertx.ext.stomp.Destination;
import io.vertx.ext.stomp.StompServer;
import io.vertx.ext.stomp.StompServerHandler;

/** Vert.x's STOMP server on 127.0.0.1:PORT. */
public class Peer {
    public static void main(String[] args) {
        var vertx = Vertx.vertx();
        // By default every destination is a topic.
        var handler = StompServerHandler.create(vertx).destinationFactory(
                (v, name) -> name.startsWith("/queue/") ? Destination.queue(v, name) : Destination.topic(v, name));
        StompServer.create(vertx).handler(handler).listen(Integer.parseInt(args[0]), "127.0.0.1").await();
    }
}
