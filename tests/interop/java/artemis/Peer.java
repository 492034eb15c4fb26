package peer;

import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.config.impl.SecurityConfiguration;
import org.apache.activemq.artemis.core.security.Role;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.spi.core.security.ActiveMQJAASSecurityManager;
import org.apache.activemq.artemis.spi.core.security.jaas.InVMLoginModule;

/** An embedded Artemis on 127.0.0.1:PORT. */
public class Peer {
    public static void main(String[] args) throws Exception {
        var users = new SecurityConfiguration();
        users.addUser("guest", "guest");
        users.addRole("guest", "users");
        var config = new ConfigurationImpl()
                .setPersistenceEnabled(false)
                .setJMXManagementEnabled(false)
                .setMaxDiskUsage(-1)
                // Without the prefixes every destination is a topic.
                .addAcceptorConfiguration("stomp", "tcp://127.0.0.1:" + args[0]
                        + "?protocols=STOMP;anycastPrefix=/queue/;multicastPrefix=/topic/");
        var mayDoAll = new Role("users", true, true, true, true, true, true, true, true, true, true, true, true);
        config.putSecurityRoles("#", java.util.Set.of(mayDoAll));
        new EmbeddedActiveMQ()
                .setConfiguration(config)
                .setSecurityManager(new ActiveMQJAASSecurityManager(InVMLoginModule.class.getName(), users))
                .start();
        Thread.currentThread().join();
    }
}
