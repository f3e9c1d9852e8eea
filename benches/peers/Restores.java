import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/**
 * {@code Restores FOLDER COUNT} stops a job with a savepoint and starts it again, as fast as Flink
 * allows: the cluster stays up and the plan is made once. For each restore it prints the longest
 * gap in output before it and during it, in seconds.
 */
public final class Restores {
  private static final AtomicLong LAST_ROW = new AtomicLong();
  private static final AtomicLong LONGEST_GAP = new AtomicLong();

  private Restores() {}

  private static <T> T time(T row) {
    long now = System.nanoTime();
    LONGEST_GAP.accumulateAndGet(now - LAST_ROW.getAndSet(now), Math::max);
    return row;
  }

  /** Waits for the job to give rows, and then for a second more. */
  private static double takeLongestGap() throws InterruptedException {
    long since = System.nanoTime();
    while (LAST_ROW.get() < since) {
      Thread.sleep(10);
    }
    Thread.sleep(1000);
    return LONGEST_GAP.getAndSet(0) / 1e9;
  }

  /** A running sum for each of 260 zones, which gives a row for each row. */
  private static JobGraph plan(Configuration configuration) {
    var streams = StreamExecutionEnvironment.getExecutionEnvironment(configuration);
    streams.setBufferTimeout(0);
    var tables = StreamTableEnvironment.create(streams);
    // Flink's own generator sends a second's rows in a burst, which would hide a short gap.
    var zones = streams.fromSequence(0, Long.MAX_VALUE).map(Restores::paced);
    tables.createTemporaryView("trips", zones);
    var sums = tables.sqlQuery("SELECT MOD(f0, 260), count(*), sum(f0) FROM trips GROUP BY MOD(f0, 260)");
    var rows = tables.toChangelogStream(sums);
    rows.map(Restores::time, rows.getType()).sinkTo(new DiscardingSink<>());
    return streams.getStreamGraph().getJobGraph();
  }

  private static Long paced(Long row) throws InterruptedException {
    Thread.sleep(1);
    return row;
  }

  public static void main(String[] args) throws Exception {
    Configuration configuration = RunSql.loopback("1");
    JobGraph job = plan(configuration);
    var settings = new MiniClusterConfiguration.Builder().setConfiguration(configuration);
    try (MiniCluster cluster = new MiniCluster(settings.setNumSlotsPerTaskManager(2).build())) {
      cluster.start();
      cluster.submitJob(job).get();
      takeLongestGap();
      for (int restore = 0; restore < Integer.parseInt(args[1]); restore++) {
        double before = takeLongestGap();
        String savepoint =
            cluster
                .stopWithSavepoint(job.getJobID(), "file://" + args[0], false, SavepointFormatType.NATIVE)
                .get();
        job.setJobID(new JobID());
        job.setSavepointRestoreSettings(SavepointRestoreSettings.forPath(savepoint));
        cluster.submitJob(job).get();
        System.out.println("gaps " + before + " " + takeLongestGap());
      }
    }
    System.exit(0);
  }
}
