package peer;

import java.security.Principal;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.event.EventListener;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.handler.annotation.DestinationVariable;
import org.springframework.messaging.handler.annotation.MessageMapping;
import org.springframework.messaging.simp.SimpMessagingTemplate;
import org.springframework.messaging.simp.annotation.SendToUser;
import org.springframework.messaging.simp.annotation.SubscribeMapping;
import org.springframework.messaging.simp.config.ChannelRegistration;
import org.springframework.messaging.simp.config.MessageBrokerRegistry;
import org.springframework.messaging.simp.stomp.StompCommand;
import org.springframework.messaging.simp.stomp.StompHeaderAccessor;
import org.springframework.messaging.support.ChannelInterceptor;
import org.springframework.messaging.support.MessageHeaderAccessor;
import org.springframework.stereotype.Controller;
import org.springframework.web.socket.config.annotation.EnableWebSocketMessageBroker;
import org.springframework.web.socket.config.annotation.StompEndpointRegistry;
import org.springframework.web.socket.config.annotation.WebSocketMessageBrokerConfigurer;
import org.springframework.web.socket.messaging.SessionConnectedEvent;
import org.springframework.web.socket.messaging.SessionDisconnectEvent;

/** The application that stomp-broker's example `gateway` ports, at 127.0.0.1:PORT under /ws and /sockjs. */
@SpringBootApplication
@EnableWebSocketMessageBroker
public class Peer implements WebSocketMessageBrokerConfigurer {
    public static void main(String[] args) {
        SpringApplication.run(Peer.class, "--server.address=127.0.0.1", "--server.port=" + args[0]);
    }

    @Override
    public void registerStompEndpoints(StompEndpointRegistry registry) {
        registry.addEndpoint("/ws");
        registry.addEndpoint("/sockjs").withSockJS();
    }

    @Override
    public void configureMessageBroker(MessageBrokerRegistry registry) {
        registry.setApplicationDestinationPrefixes("/app")
                .setPreservePublishOrder(true)
                .enableSimpleBroker("/queue", "/topic", "/sub");
    }

    @Override
    public void configureClientInboundChannel(ChannelRegistration registration) {
        // With more threads a SEND can overtake the SUBSCRIBE before it. setPreserveReceiveOrder would prevent that
        // too, but then a message for a user fails from the second tab on.
        registration.taskExecutor().corePoolSize(1).maxPoolSize(1);
        registration.interceptors(new ChannelInterceptor() {
            @Override
            public Message<?> preSend(Message<?> message, MessageChannel channel) {
                var frame = MessageHeaderAccessor.getAccessor(message, StompHeaderAccessor.class);
                if (frame != null && frame.getCommand() == StompCommand.CONNECT) {
                    if (!"secret".equals(frame.getPasscode())) {
                        throw new IllegalArgumentException("wrong login or passcode");
                    }
                    var name = frame.getLogin();
                    frame.setUser(() -> name);
                }
                return message;
            }
        });
    }

    @Controller
    public static class Routes {
        private final SimpMessagingTemplate broker;

        public Routes(SimpMessagingTemplate broker) {
            this.broker = broker;
        }

        @MessageMapping("/say/{room}")
        public void say(@DestinationVariable("room") String room, String text, Principal user) {
            broker.convertAndSend("/topic/room/" + room, user.getName() + ": " + text);
        }

        @MessageMapping("/tell/{user}")
        public void tell(@DestinationVariable("user") String to, String text, Principal user) {
            broker.convertAndSendToUser(to, "/queue/inbox", user.getName() + ": " + text);
        }

        @MessageMapping("/ping")
        @SendToUser(destinations = "/queue/reply", broadcast = false)
        public String ping() {
            return "pong";
        }

        @MessageMapping("/fail")
        public void fail() {
            throw new IllegalStateException("this handler always fails");
        }

        @SubscribeMapping("/snapshot/{name}")
        public String snapshot(@DestinationVariable("name") String name) {
            return "snapshot of " + name;
        }

        @EventListener
        public void came(SessionConnectedEvent event) {
            broker.convertAndSend("/topic/presence", event.getUser().getName() + " came");
        }

        @EventListener
        public void left(SessionDisconnectEvent event) {
            if (event.getUser() != null) {
                broker.convertAndSend("/topic/presence", event.getUser().getName() + " left");
            }
        }
    }
}
