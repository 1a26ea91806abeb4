import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.api.CuratorWatcher;
import org.apache.curator.retry.RetryOneTime;
import org.apache.zookeeper.CreateMode;

/** A Java service on the bus. Arguments: hosts, namespace. Obeys one command on each line. */
public class CuratorPeer {
  public static void main(String[] arguments) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    try (CuratorFramework client =
        CuratorFrameworkFactory.builder()
            .connectString(arguments[0])
            .namespace(arguments[1])
            .retryPolicy(new RetryOneTime(100))
            .build()) {
      client.start();
      for (String line; (line = in.readLine()) != null; ) {
        String[] words = line.split(" ", 3);
        String path = "/event/bus/watcher/" + words[1];
        if (words[0].equals("listen")) {
          client.create().creatingParentsIfNeeded().withMode(CreateMode.EPHEMERAL).forPath(path);
          CuratorWatcher watcher =
              event -> {
                byte[] reply = client.getData().forPath(path);
                client.delete().forPath(path);
                out.println("heard " + new String(reply, StandardCharsets.UTF_8));
              };
          client.getData().usingWatcher(watcher).forPath(path);
          out.println("listening");
        } else if (client.checkExists().forPath(path) == null) {
          out.println("nobody");
        } else {
          byte[] reply = words.length > 2 ? words[2].getBytes(StandardCharsets.UTF_8) : null;
          client.setData().forPath(path, reply);
          out.println("published");
        }
      }
    }
  }
}
