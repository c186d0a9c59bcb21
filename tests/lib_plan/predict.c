/* Runs the prediction of plan.txt as often as its argument says, and writes weights.bin to
 * after.bin as it then is. */
#include <gemm.h>
#include <plan.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    Plan *plan = plan_read("plan.txt");
    Executor *executor = executor_create(plan, "weights.bin");
    for (int left = count > 1 ? atoi(arguments[1]) : 1; left > 0; left--)
        executor_predict(executor);
    executor_save_weights(executor, "after.bin");
    puts(gemm_kernel_name());
    executor_free(executor);
    plan_free(plan);
    return 0;
}
