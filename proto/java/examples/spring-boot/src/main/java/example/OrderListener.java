package example;

import mqsidecar.Consumer;
import mqsidecar.RefusedException;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.SmartLifecycle;
import org.springframework.stereotype.Component;

/** Subscribes once every bean is ready, and drains before any of them is destroyed. */
@Component
public class OrderListener implements SmartLifecycle {
    private final OrderService service;
    private final Consumer.Builder options;
    private volatile Consumer consumer;

    public OrderListener(
            OrderService service,
            @Value("${spring.application.name}") String name,
            @Value("${orders.subscription}") String subscription,
            @Value("${orders.concurrency}") int concurrency) {
        this.service = service;
        options = Consumer.of(subscription).appName(name).concurrency(concurrency);
    }

    @Override
    public void start() {
        Consumer started = options.handler(service::handle).start();
        consumer = started;
        new Thread(() -> exitIfRefused(started), "orders-watch").start();
    }

    @Override
    public void stop() {
        consumer.close();
        consumer = null;
    }

    @Override
    public boolean isRunning() {
        return consumer != null;
    }

    /**
     * A mistyped subscription should fail the deployment, not leave a service that does nothing.
     */
    private static void exitIfRefused(Consumer consumer) {
        try {
            consumer.await();
        } catch (RefusedException e) {
            System.exit(1);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}
