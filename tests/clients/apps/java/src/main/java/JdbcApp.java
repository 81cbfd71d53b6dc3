import mqsidecar.Consumer;
import mqsidecar.Message;

import java.sql.DriverManager;
import java.sql.SQLException;

/**
 * {@code JdbcApp URL return|exit}: runs each body as SQL, and prints {@code result ID SQLSTATE}. A
 * message with the tag {@code unguarded} registers no cancel callback. After run() it prints {@code
 * finished}, and then returns from main or calls System.exit.
 */
public final class JdbcApp {
    private static void handle(String url, Message message) throws SQLException {
        try (var connection = DriverManager.getConnection(url);
                var statement = connection.createStatement();
                var _ =
                        message.tag().equals("unguarded")
                                ? null
                                : message.delivery().onCancel(statement::cancel)) {
            statement.execute(message.bodyText());
            IO.println("result " + message.id() + " 00000");
        } catch (SQLException e) {
            IO.println("result " + message.id() + " " + e.getSQLState());
            throw e;
        }
    }

    static void main(String[] arguments) throws InterruptedException {
        Consumer.of("orders")
                .spareWorkers(0)
                .handler(message -> handle(arguments[0], message))
                .run();
        Thread.sleep(500); // stands for closing a connection pool
        IO.println("finished");
        if (arguments[1].equals("exit")) {
            System.exit(0);
        }
    }
}
