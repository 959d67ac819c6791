// Uploads a table twice on one connection with Java's default client, which offers to upgrade to HTTP/2.
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

public class Upload {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var table = HttpRequest.BodyPublishers.ofString("x,y\n1,2\n3,5\n4,9\n");
        var request = HttpRequest.newBuilder(URI.create(arguments[0] + "/datasets")).POST(table).build();
        for (int round = 0; round < 2; round++) {
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
