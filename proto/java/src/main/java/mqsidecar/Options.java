package mqsidecar;

import java.nio.file.Path;
import java.time.Duration;

/** A consumer's settings, with the defaults filled in. */
record Options(
        String subscription,
        Path socketPath,
        String appName,
        int concurrency,
        int spareWorkers,
        Duration drainTimeout) {
    static final String DEFAULT_SOCKET = "/run/mq-sidecar/sidecar.sock";
    static final int MAX_CONCURRENCY = 4096;

    int maxRunning() {
        return concurrency + spareWorkers;
    }
}
