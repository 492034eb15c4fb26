package peer;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.messaging.simp.config.MessageBrokerRegistry;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.web.socket.config.annotation.EnableWebSocketMessageBroker;
import org.springframework.web.socket.config.annotation.StompEndpointRegistry;
import org.springframework.web.socket.config.annotation.WebSocketMessageBrokerConfigurer;

/** Spring's simple broker at ws://127.0.0.1:PORT/ws. */
@SpringBootApplication
@EnableWebSocketMessageBroker
public class Peer implements WebSocketMessageBrokerConfigurer {
    public static void main(String[] args) {
        SpringApplication.run(Peer.class, "--server.address=127.0.0.1", "--server.port=" + args[0]);
    }

    @Override
    public void registerStompEndpoints(StompEndpointRegistry registry) {
        // Otherwise a thread pool lets a SEND overtake the SUBSCRIBE before it.
        registry.setPreserveReceiveOrder(true).addEndpoint("/ws");
    }

    @Override
    public void configureMessageBroker(MessageBrokerRegistry registry) {
        // Without a scheduler there are no heart-beats.
        var scheduler = new ThreadPoolTaskScheduler();
        scheduler.initialize();
        registry.setPreservePublishOrder(true)
                .enableSimpleBroker("/queue", "/topic")
                .setTaskScheduler(scheduler)
                .setHeartbeatValue(new long[] {1000, 1000});
    }
}
