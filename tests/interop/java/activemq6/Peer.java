package peer;

import java.util.Map;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.security.SimpleAuthenticationPlugin;

/** ActiveMQ with its default store. STOMP is on 127.0.0.1:PORT, and OpenWire three ports higher. */
public class Peer {
    public static void main(String[] args) throws Exception {
        var port = Integer.parseInt(args[0]);
        var users = new SimpleAuthenticationPlugin();
        users.setUserPasswords(Map.of("guest", "guest"));
        users.setUserGroups(Map.of());
        var broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setPlugins(new BrokerPlugin[] {users});
        broker.addConnector("tcp://127.0.0.1:" + (port + 3));
        broker.addConnector("stomp://127.0.0.1:" + port);
        broker.start();
        System.out.println("Server startup complete");
        broker.waitUntilStopped();
    }
}
