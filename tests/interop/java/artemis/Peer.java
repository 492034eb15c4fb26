package peer;

import org.apache.activemq.artemis.api.core.QueueConfiguration;
import org.apache.activemq.artemis.api.core.RoutingType;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.config.impl.SecurityConfiguration;
import org.apache.activemq.artemis.core.security.Role;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;
import org.apache.activemq.artemis.spi.core.security.ActiveMQJAASSecurityManager;
import org.apache.activemq.artemis.spi.core.security.jaas.InVMLoginModule;

/** Artemis on 127.0.0.1:PORT, set up as by `artemis create`. The next port leaves out the `server` header. */
public class Peer {
    public static void main(String[] args) throws Exception {
        // As installed, it keeps no log of each message.
        System.setProperty("org.slf4j.simpleLogger.log.org.apache.activemq.audit", "off");
        var users = new SecurityConfiguration();
        users.addUser("guest", "guest");
        users.addRole("guest", "users");
        var addresses = new AddressSettings()
                .setDeadLetterAddress(SimpleString.of("DLQ"))
                .setExpiryAddress(SimpleString.of("ExpiryQueue"))
                .setAutoDeleteQueues(false)
                .setAutoDeleteAddresses(false);
        var port = Integer.parseInt(args[0]);
        var config = new ConfigurationImpl()
                .setJMXManagementEnabled(false)
                // Otherwise it blocks every producer on a machine whose disk is nine tenths full.
                .setMaxDiskUsage(-1)
                .addAddressSetting("#", addresses)
                .addQueueConfiguration(QueueConfiguration.of("DLQ").setRoutingType(RoutingType.ANYCAST))
                .addQueueConfiguration(QueueConfiguration.of("ExpiryQueue").setRoutingType(RoutingType.ANYCAST))
                .addAcceptorConfiguration("stomp", "tcp://127.0.0.1:" + port + "?protocols=STOMP")
                .addAcceptorConfiguration(
                        "hidden", "tcp://127.0.0.1:" + (port + 1) + "?protocols=STOMP;disableStompServerHeader=true");
        var mayDoAll = new Role("users", true, true, true, true, true, true, true, true, true, true, true, true);
        config.putSecurityRoles("#", java.util.Set.of(mayDoAll));
        var broker = new EmbeddedActiveMQ()
                .setConfiguration(config)
                .setSecurityManager(new ActiveMQJAASSecurityManager(InVMLoginModule.class.getName(), users))
                .start();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(broker)));
        System.out.println("Server startup complete");
        Thread.currentThread().join();
    }

    private static void stop(EmbeddedActiveMQ broker) {
        try {
            broker.stop();
        } catch (Exception error) {
            error.printStackTrace();
        }
    }
}
