package mqsidecar;

import java.io.EOFException;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * The socket. It is non-blocking because Java closes a blocking channel that an interrupted thread
 * touches, and handlers get interrupted.
 */
final class Connection {
    private static final int READ_BYTES = 256 * 1024;
    private static final long WRITE_TIMEOUT_NS = TimeUnit.SECONDS.toNanos(10);

    private final SocketChannel channel;
    private Selector selector;
    private ByteBuffer in = ByteBuffer.allocate(READ_BYTES);

    Connection(Path path) throws IOException {
        channel = SocketChannel.open(StandardProtocolFamily.UNIX);
        try {
            channel.configureBlocking(false);
            if (!channel.connect(UnixDomainSocketAddress.of(path))) {
                throw new IOException("it is not accepting connections");
            }
            selector = Selector.open();
            channel.register(selector, SelectionKey.OP_READ);
        } catch (IOException e) {
            close();
            throw e;
        }
    }

    /** Waits for more bytes. Returns all that are unconsumed, from 0 to the buffer's position. */
    ByteBuffer read() throws IOException {
        if (in.position() == in.capacity()) {
            in = ByteBuffer.allocate(2 * in.capacity()).put(in.flip());
        }
        Thread.interrupted(); // a handler's stray interrupt would keep select from waiting
        try {
            selector.select(_ -> {});
        } catch (ClosedSelectorException _) {
            throw new EOFException("closed");
        }
        // The JDK gives each reading thread a direct buffer as large as the room that it sees.
        if (channel.read(in.limit(Math.min(in.capacity(), in.position() + READ_BYTES))) < 0) {
            throw new EOFException("the sidecar closed it");
        }
        return in;
    }

    /** A failure shuts the socket down, for the reader to find. */
    void write(ByteBuffer bytes) {
        try {
            channel.write(bytes);
            long since = bytes.hasRemaining() ? System.nanoTime() : 0;
            while (bytes.hasRemaining()) {
                if (System.nanoTime() - since > WRITE_TIMEOUT_NS) {
                    throw new IOException("the sidecar does not read");
                }
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
                channel.write(bytes);
            }
        } catch (IOException e) {
            shutDown();
        }
    }

    private void shutDown() {
        try {
            // Not shutdownInput, after which Java hides an Error frame that is still unread.
            channel.shutdownOutput();
        } catch (IOException e) {
            close();
        }
    }

    void close() {
        try (channel) {
            if (selector != null) {
                selector.close();
            }
        } catch (IOException e) {
            Session.LOG.debug("closing the socket failed", e);
        }
    }
}
