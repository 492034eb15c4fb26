package peer;

import java.util.List;
import java.util.Map;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.policy.ConstantPendingMessageLimitStrategy;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.security.SimpleAuthenticationPlugin;

/** ActiveMQ with its default store. STOMP is on 127.0.0.1:PORT, and OpenWire three ports higher. */
public class Peer {
    public static void main(String[] args) throws Exception {
        var port = Integer.parseInt(args[0]);
        var users = new SimpleAuthenticationPlugin();
        users.setUserPasswords(Map.of("guest", "guest"));
        users.setUserGroups(Map.of());
        // The policy of the shipped activemq.xml.
        var backlog = new ConstantPendingMessageLimitStrategy();
        backlog.setLimit(1000);
        var topics = new PolicyEntry();
        topics.setTopic(">");
        topics.setPendingMessageLimitStrategy(backlog);
        var policies = new PolicyMap();
        policies.setPolicyEntries(List.of(topics));
        var broker = new BrokerService();
        broker.setDestinationPolicy(policies);
        broker.setUseJmx(false);
        broker.setPlugins(new BrokerPlugin[] {users});
        broker.addConnector("tcp://127.0.0.1:" + (port + 3));
        broker.addConnector("stomp://127.0.0.1:" + port);
        broker.start();
        System.out.println("Server startup complete");
        broker.waitUntilStopped();
    }
}
