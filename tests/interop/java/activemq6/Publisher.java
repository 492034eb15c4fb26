package peer;

import jakarta.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Sends text messages over JMS. The arguments are PORT QUEUE, then BODY NAME VALUE for each message. */
public class Publisher {
    public static void main(String[] args) throws Exception {
        var factory = new ActiveMQConnectionFactory("guest", "guest", "tcp://127.0.0.1:" + args[0]);
        try (var connection = factory.createConnection()) {
            var session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            var producer = session.createProducer(session.createQueue(args[1]));
            for (var i = 2; i < args.length; i += 3) {
                var message = session.createTextMessage(args[i]);
                message.setStringProperty(args[i + 1], args[i + 2]);
                producer.send(message);
            }
        }
    }
}
