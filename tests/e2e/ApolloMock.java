import com.ctrip.framework.apollo.core.signature.Signature;
import com.ctrip.framework.apollo.mockserver.ApolloTestingServer;

import okhttp3.mockwebserver.MockWebServer;
import okhttp3.mockwebserver.RecordedRequest;

import java.util.Scanner;

/**
 * Runs Apollo's own mock server, and prints its port. It then obeys lines: "set KEY VALUE", and
 * "verify APP SECRET", which judges the next request's signature with Apollo's own code.
 */
public class ApolloMock {
    public static void main(String[] arguments) throws Exception {
        ApolloTestingServer apollo = new ApolloTestingServer();
        apollo.start();
        var field = ApolloTestingServer.class.getDeclaredField("server");
        field.setAccessible(true);
        MockWebServer server = (MockWebServer) field.get(apollo);
        System.out.println(server.getPort());
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
            String[] words = input.nextLine().split(" ");
            if (words[0].equals("set")) {
                apollo.addOrModifyProperty("application", words[1], words[2]);
                System.out.println("done");
            } else {
                RecordedRequest request = server.takeRequest();
                String signature =
                        Signature.signature(
                                request.getHeader("Timestamp"), request.getPath(), words[2]);
                String expected = "Apollo " + words[1] + ":" + signature;
                System.out.println(expected.equals(request.getHeader("Authorization")));
            }
        }
        System.exit(0);
    }
}
