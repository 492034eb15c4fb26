package peer;

import org.apache.activemq.broker.BrokerService;

/** ActiveMQ's own WebSocket on 127.0.0.1:PORT, with no store and no login. */
public class Peer {
    public static void main(String[] args) throws Exception {
        var broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setPersistent(false);
        broker.addConnector("ws://127.0.0.1:" + args[0]);
        broker.start();
        System.out.println("Server startup complete");
        broker.waitUntilStopped();
    }
}
